"""What is kept of all that the sources read, and how urgent it is.

keeper      which profile is in force
treatment   what a profile means for each id
thinning    rate limits and on-change
triggers    conditions on signals, faults and braking
lookback    what was left out, for as long as a trigger may want it
selector    all of these, applied to a batch
"""
