"""Matching against many texts: a shortlist, then a matcher's scores."""
