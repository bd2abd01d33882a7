"""The LaTeX names of mathematical characters and functions."""

GREEK = """
α alpha β beta γ gamma δ delta ϵ epsilon ε varepsilon ζ zeta η eta θ theta ϑ vartheta ι iota κ kappa λ lambda μ mu
ν nu ξ xi π pi ϖ varpi ρ rho ϱ varrho σ sigma ς varsigma τ tau υ upsilon ϕ phi φ varphi χ chi ψ psi ω omega
Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi Ψ Psi Ω Omega
"""
OPERATORS = """
± pm ∓ mp × times ÷ div ⋅ cdot · cdot ∗ ast ⋆ star ∘ circ ∙ bullet ⊕ oplus ⊗ otimes ⊙ odot ∖ setminus
∩ cap ∪ cup ∧ wedge ∨ vee ¬ neg ∑ sum ∏ prod ∐ coprod ∫ int ∬ iint ∭ iiint ∮ oint ⋂ bigcap ⋃ bigcup
≤ leq ≥ geq ⩽ leqslant ⩾ geqslant ≠ neq ≈ approx ≡ equiv ∼ sim ≃ simeq ≅ cong ∝ propto ≪ ll ≫ gg ≺ prec ≻ succ
∈ in ∉ notin ∋ ni ⊂ subset ⊃ supset ⊆ subseteq ⊇ supseteq ⊥ perp ∥ parallel ∣ mid ⊢ vdash ⊨ models ⊤ top
→ to ← leftarrow ↔ leftrightarrow ⇒ Rightarrow ⇐ Leftarrow ⇔ Leftrightarrow ↦ mapsto ↑ uparrow ↓ downarrow
⟶ longrightarrow ⟹ implies ⟺ iff ⇌ rightleftharpoons ∞ infty ∂ partial ∇ nabla ∀ forall ∃ exists ∅ emptyset
ℏ hbar ℓ ell ℵ aleph ℜ Re ℑ Im ∠ angle △ triangle † dagger ∴ therefore … ldots ⋯ cdots ⋮ vdots ⋱ ddots
⟨ langle ⟩ rangle ⌊ lfloor ⌋ rfloor ⌈ lceil ⌉ rceil \\ backslash
"""
FUNCTION_NAMES = """
sin cos tan cot sec csc sinh cosh tanh coth arcsin arccos arctan exp log ln lg
lim liminf limsup max min sup inf det dim ker deg gcd arg
"""

_pairs = (GREEK + OPERATORS).split()
COMMANDS = dict(zip(_pairs[::2], _pairs[1::2], strict=True))
FUNCTIONS = frozenset(FUNCTION_NAMES.split())
LATEX = {
    **{char: "\\" + name for char, name in COMMANDS.items()},
    **{char: "\\" + char for char in "{}%#&$_"},
    **{char: rf"\mathbb{{{letter}}}" for char, letter in zip("ℂℕℚℝℤ", "CNQRZ", strict=True)},
    # Function application, and invisible times, comma and plus.
    **dict.fromkeys("\u2061\u2062\u2063\u2064", ""),
    "−": "-",
    "′": "'",
    "″": "''",
    "‖": r"\|",
    "°": r"^{\circ}",
    "ⅆ": "d",
    "ⅇ": "e",
    "ⅈ": "i",
}
