"""What a new model would have done with past applicants, some of whom never got a loan."""
