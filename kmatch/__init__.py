"""Train text-pair matchers in Keras and serve them on raw strings."""
