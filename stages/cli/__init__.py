"""What all the stages share: parsing flags, printing help, and reporting errors."""
