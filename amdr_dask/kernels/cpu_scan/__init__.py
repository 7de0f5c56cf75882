"""The CPU kernel that counts and screens the contingency tables of many combinations."""
