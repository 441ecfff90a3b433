"""Fitting the networks in torch, and building the candidates from them."""
