"""Reading a pretrained transformer's settings and weights. No file's content is ever executed."""
