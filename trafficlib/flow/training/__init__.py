"""Fitting the candidates in torch and H2O, and choosing among them."""
