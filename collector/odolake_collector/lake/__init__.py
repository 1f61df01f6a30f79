"""A tenant's Delta tables, and the rules that keep writing them safe."""
