"""Tuning: a kernel ranks the lists into blocks once, and each pass scores many blends on them."""
