"""Every setting that a user can give, as dataclasses that check their own values."""
