"""The figures that the two papers print."""

# Zhang, Burer and Street, Table 1. Error %: SDP, diversity, kappa, no pruning.
PRUNING_ERRORS = {
    "autompg": (10.35, 13.88, 11.91, 10.71),
    "bupa": (30.52, 35.87, 38.39, 30.32),
    "cmc": (32.82, 41.70, 43.66, 34.50),
    "crx": (13.88, 22.40, 21.78, 13.58),
    "glass": (12.53, 17.30, 16.39, 11.29),
    "haberman": (32.73, 38.63, 38.88, 34.56),
    "heart": (20.13, 28.09, 27.81, 20.40),
    "hepatitis": (15.81, 19.83, 16.86, 14.71),
    "housing": (11.03, 12.37, 12.21, 10.67),
    "ion": (7.46, 10.94, 14.02, 9.85),
    "iris": (12.20, 15.00, 19.60, 13.40),
    "pima": (25.34, 31.31, 30.24, 25.06),
    "sonar": (21.43, 26.24, 25.24, 18.96),
    "wdbc": (3.38, 3.51, 3.76, 2.88),
    "wine1-2": (2.92, 6.15, 12.62, 11.85),
    "wine1-3": (1.11, 1.27, 2.58, 1.31),
    "wine2-3": (3.05, 4.56, 5.67, 2.86),
    "wpbc": (24.06, 32.35, 29.54, 24.04),
    "vehicle1-2": (41.15, 42.32, 45.17, 41.40),
    "vehicle1-3": (1.07, 3.67, 9.26, 3.21),
    "vehicle1-4": (4.52, 6.47, 6.18, 3.84),
    "vehicle2-3": (2.25, 7.34, 11.99, 5.82),
    "vehicle2-4": (5.00, 10.33, 13.57, 5.96),
    "vehicle3-4": (1.15, 0.96, 1.39, 0.67),
}

# Their Table 2. Seconds to choose 25 members from a pool of each size.
PRUNING_SECONDS = {
    100: 3,
    200: 36,
    400: 113,
    800: 713,
    1500: 4889,
    2000: 23255,
    2500: 42419,
    3000: 83825,
}

# Turinsky and Grossman, Table 1. Error %: vote, then nearest neighbour on 100, 50, 25 and 10%.
GDL_ERRORS = {
    ("same", 3, "initial"): (13.5, 14.1, 14.8, 15.3, 15.7),
    ("same", 3, "mixture"): (13.6, 14.3, 14.9, 15.4, 15.8),
    ("same", 3, "GDL"): (None, 11.3, 12.5, 13.7, 14.7),
    ("same", 10, "initial"): (16.0, 17.3, 18.2, 19.0, 19.8),
    ("same", 10, "mixture"): (16.1, 17.0, 18.1, 18.9, 19.8),
    ("same", 10, "GDL"): (None, 12.1, 14.3, 16.1, 18.0),
    ("unlike", 3, "initial"): (28.4, 10.7, 11.6, 13.9, 16.6),
    ("unlike", 3, "mixture"): (15.7, 12.3, 13.3, 14.5, 15.7),
    ("unlike", 3, "GDL"): (None, 9.6, 10.5, 12.8, 16.1),
    ("unlike", 10, "initial"): (30.5, 12.3, 14.5, 18.3, 22.0),
    ("unlike", 10, "mixture"): (17.9, 14.1, 16.1, 18.1, 19.7),
    ("unlike", 10, "GDL"): (None, 10.8, 13.1, 17.1, 21.0),
}

# Their Table 2. Error % of the mixture's vote and of GDL's three routers; traffic %; rounds.
GDL_SYSTEMS = {
    ("same", 3): (13.6, 11.3, 13.5, 15.2, 6.7, 3.8),
    ("same", 10): (16.1, 12.1, 15.7, 18.5, 10.3, 4.9),
    ("unlike", 3): (15.7, 9.6, 11.4, 14.5, 4.2, 3.2),
    ("unlike", 10): (17.9, 10.8, 11.7, 17.3, 5.0, 4.3),
}


def beside(ours, theirs, digits: int = 1) -> list[str]:
    """Cells that read "ours (the paper's)"."""
    return [
        f"{mine:.{digits}f}" + ("" if other is None else f" ({other:.{digits}f})")
        for mine, other in zip(ours, theirs, strict=True)
    ]
