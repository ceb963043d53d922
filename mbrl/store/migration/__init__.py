"""Reads what earlier releases wrote as today's. Nothing else knows of earlier formats.

`settings` imports no torch, and `state` is for checkpoint.pt and policy.pt.
"""
