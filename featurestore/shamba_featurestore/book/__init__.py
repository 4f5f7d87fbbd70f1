"""The lender's book: customers, their devices, loans, payments, arrears and labels."""
