"""Emails, phone numbers, public IP addresses and keys: finding them, and taking them out."""
