"""exp2, atan2, sine and cosine that give the same bits on every device, which libraries' versions do not.

Each reduces its argument exactly, then evaluates one of these polynomials (lowest power first) by Horner's
rule with fused multiply-adds. cpu.py and elementary.h do so in the same order.
"""

import math

import numpy as np

# atan(t) / 2π in odd powers of t on 0..1: a minimax fit, good to 0.0007°.
ATAN = np.array([0.159133669, -0.0525696353, 0.0286732259, -0.0135530296, 0.00331759091], np.float32)
# Taylor series, good to float32's rounding: 2^f for |f| ≤ 1/2, sine (odd) and cosine (even) for |x| ≤ π/4.
EXP2 = np.array([math.log(2) ** n / math.factorial(n) for n in range(7)], np.float32)
SINE = np.array([(-1) ** n / math.factorial(2 * n + 1) for n in range(5)], np.float32)
COSINE = np.array([(-1) ** n / math.factorial(2 * n) for n in range(5)], np.float32)

HEADER = "primitives/elementary/elementary.h"
CONSTANTS = {"ATAN_TERMS": ATAN, "EXP2_TERMS": EXP2, "SINE_TERMS": SINE, "COSINE_TERMS": COSINE}
