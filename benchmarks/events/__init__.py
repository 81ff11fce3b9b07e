"""Tables of events with a rare class, beside LightGBM and logistic regression."""
