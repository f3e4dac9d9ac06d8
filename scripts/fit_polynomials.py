"""Prints src/einloom/backend/cpu/fused/polynomials.h. Needs mpmath; run `make format` afterwards.

Each polynomial is a weighted least-squares fit at Chebyshev nodes, which is close to minimax, of
the lowest degree whose weighted error is under a quarter of the type's epsilon.
"""

from collections.abc import Callable

from mpmath import mp, mpf

Function = Callable[[mpf], mpf]
NODES = 72
mp.dps = 90


def fit(target: Function, weight: Function, low: float, high: float, bits: int) -> list[mpf]:
    """The coefficients, lowest power first."""
    angles = [mp.pi * (i + 0.5) / NODES for i in range(NODES)]
    nodes = [(low + high + (high - low) * mp.cos(angle)) / 2 for angle in angles]
    weights = [weight(x) for x in nodes]
    wanted = mp.matrix([target(x) * w for x, w in zip(nodes, weights, strict=True)])
    for count in range(2, NODES // 2):
        rows = [[w * x**k for k in range(count)] for x, w in zip(nodes, weights, strict=True)]
        powers = mp.matrix(rows)
        solution = mp.lu_solve(powers, wanted)
        if mp.norm(powers * solution - wanted, mp.inf) < mpf(2) ** -(bits + 1):
            return list(solution)
    raise ValueError("no polynomial is close enough")


def of_square(function: Function) -> Function:
    """`function` in terms of the square of its argument."""
    return lambda z: function(mp.sqrt(z))


def erfinv_ratio(w: mpf) -> mpf:
    """erfinv(x) / x, where w = -log(1 - x^2)."""
    x = mp.sqrt(-mp.expm1(-w))
    return mp.erfinv(x) / x


# Name, formula, target, weight of an error, lower limit, upper limits for float and double.
POLYNOMIALS = [
    ("Exp", "(exp(r) - 1 - r) / r², in r",
     lambda r: (mp.expm1(r) - r) / r**2, lambda r: abs(r) + 0.01, -0.35, (0.35, 0.35)),
    ("Log", "(2 atanh(s) - 2s - 2s³/3) / s⁵, in s². Pow magnifies its error up to 750 times",
     of_square(lambda s: (2 * mp.atanh(s) - 2 * s - 2 * s**3 / 3) / s**5),
     lambda z: 375 * z**2, 0, (0.0295, 0.0295)),
    ("Sin", "(sin(r) - r) / r³, in r²",
     of_square(lambda r: (mp.sin(r) - r) / r**3), lambda z: z, 0, (0.65, 0.65)),
    ("Cos", "(cos(r) - 1) / r², in r²",
     of_square(lambda r: (mp.cos(r) - 1) / r**2), lambda z: 2 * z, 0, (0.65, 0.65)),
    ("Atan", "(atan(t) - t) / t³, in t²",
     of_square(lambda t: (mp.atan(t) - t) / t**3), lambda z: z, 0, (0.172, 0.172)),
    ("Erf", "erf(x) / x - 1, in x²",
     of_square(lambda x: mp.erf(x) / x - 1), lambda z: 1, 0, (1, 1)),
    ("Erfc", "erfc(x) exp(x²), in x - 1",
     lambda u: mp.erfc(u + 1) * mp.exp((u + 1) ** 2), lambda u: mp.exp(-((u + 1) ** 2)), 0, (3, 5)),
    ("ErfInv", "erfinv(x) / x, in w - 3, where w = -log(1 - x²) is under 6",
     lambda u: erfinv_ratio(u + 3), lambda u: 1 / erfinv_ratio(u + 3), -3, (3, 3)),
    ("ErfInvTail", "erfinv(x) / x, in sqrt(w) - 4.25, for the other w",
     lambda u: erfinv_ratio((u + 4.25) ** 2), lambda u: 1 / (u + 4.25), -1.81, (-0.25, 1.76)),
]  # fmt: skip

print("#pragma once\n\n// Made by scripts/fit_polynomials.py. The lowest power comes first.\n")
print("#include <array>\n\nnamespace einloom::cpu::fused {\n")
print("template <class T>\nstruct Polynomials;")
for column, (c_type, bits, suffix) in enumerate([("float", 24, "F"), ("double", 53, "")]):
    print(f"\ntemplate <>\nstruct Polynomials<{c_type}> {{")
    for name, formula, target, weight, low, highs in POLYNOMIALS:
        values = fit(target, weight, mpf(low), mpf(highs[column]), bits)
        numbers = ", ".join(f"{float(value):.{bits // 3}e}{suffix}" for value in values)
        if column == 0:
            print(f"  /// {formula}.")
        print(f"  static constexpr std::array k{name}{{{numbers}}};")
    print("};")
print("\n}  // namespace einloom::cpu::fused")
