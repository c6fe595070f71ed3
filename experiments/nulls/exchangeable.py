"""Kinds of rows. Two independent draws of one are a true null of independence and of equality."""

from experiments.nulls.conditional import correlated, lognormal, normal, real, student, uniform

# Multiples of the default bandwidth, from a matrix that is the identity to a nearly constant one.
SCALES = 0.001, 0.01, 0.05, 0.25, 1.0, 30.0


def rounded(rows, step):
    return lambda rng: (rows(rng) / step).round()


def flags(rate, n, columns=1):
    return lambda rng: 1.0 * (rng.random((n, columns)) < rate)


def repeated(rows, copies):
    """Return the rows with this many of them replaced by copies of others."""

    def draw(rng):
        x = rows(rng)
        x[:copies] = x[copies : 2 * copies]
        return rng.permutation(x)

    return draw


SEEN = {
    "50 × 1 normal": normal(50, 1),
    "50 × 1 rounded": rounded(normal(50, 1), 0.05),
    "50 × 1 with 12 copies": repeated(normal(50, 1), 12),
    "50 × 1 Cauchy": student(1, 50, 1),
    "50 × 1 rare flag": flags(0.1, 50),
    "50 × 100 normal": normal(50, 100),
    "50 × 100 sparse flags": flags(0.03, 50, 100),
    "30 × 3 normal": normal(30),
    "30 × 3 lognormal": lognormal(2, 30),
    "100 × 20 normal": normal(100, 20),
}

UNSEEN = {
    "30 × 1 uniform": uniform(30, 1),
    "30 × 1 counts": rounded(lognormal(1, 30, 1), 0.3),
    "40 × 1,000 normal": normal(40, 1000),
    "60 × 5 correlated": correlated(60),
    "60 × 5 with 15 copies": repeated(normal(60, 5), 15),
    "60 × 5 flags": flags(0.3, 60, 5),
    "60 × 5 Student": student(1.5, 60, 5),
    "60 rows of Boston": real("MASS", "Boston", "crim zn chas tax medv", 60),
    "60 rows of Auto": real("ISLR", "Auto", "mpg cylinders horsepower year origin", 60),
    "200 × 50 normal": normal(200, 50),
}
