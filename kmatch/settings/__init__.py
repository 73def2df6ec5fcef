"""Everything that a user can set, as dataclasses that check themselves."""
