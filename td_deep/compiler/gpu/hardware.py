"""All that a kernel needs of a GPU beyond plain arithmetic, as LLVM functions around single instructions."""


def _function(
    result: str, name: str, arguments: list[str], instruction: str, constraints: str, pure: bool = False
) -> str:
    typed = ", ".join(f"{kind} %a{number}" for number, kind in enumerate(arguments))
    effects, attributes = ("", "memory(none) willreturn") if pure else ("sideeffect", "convergent")
    call = f'call {result} asm {effects} "{instruction};", "{constraints}"({typed}) nounwind {attributes}'
    body = f"{call}\nret void" if result == "void" else f"%r = {call}\nret {result} %r"
    return f"define internal {result} @{name}({typed}) alwaysinline convergent {{\n{body}\n}}\n"


def _mma() -> str:
    inputs = ("a", "i32", 4), ("b", "i32", 2), ("c", "float", 4)
    parts = [
        (f"%{name}{i}", kind, f"<{n} x {kind}> %{name}, i32 {i}")
        for name, kind, n in inputs
        for i in range(n)
    ]
    four, vector = "{float, float, float, float}", "<4 x float>"
    fragments = "{$0,$1,$2,$3},{$4,$5,$6,$7},{$8,$9},{$10,$11,$12,$13}"
    assembly = f'"mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 {fragments};"'
    constraints, operands = "=f,=f,=f,=f,r,r,r,r,r,r,f,f,f,f", ", ".join(f"{k} {n}" for n, k, _ in parts)
    lines = [
        f"define internal {vector} @mma(<4 x i32> %a, <2 x i32> %b, {vector} %c) alwaysinline convergent {{",
        *(f"{name} = extractelement {source}" for name, _, source in parts),
        f'%d = call {four} asm sideeffect {assembly}, "{constraints}"({operands}) convergent',
        *(f"%d{i} = extractvalue {four} %d, {i}" for i in range(4)),
        *(
            f"%e{i} = insertelement {vector} {f'%e{i - 1}' if i else 'poison'}, float %d{i}, i32 {i}"
            for i in range(4)
        ),
        f"ret {vector} %e3\n}}\n",
    ]
    return "\n".join(lines)


PRELUDE = "\n".join(
    [
        "@shared = external addrspace(3) global [0 x i8], align 16",
        # Not pure, or LLVM hoists every address out of the loop over steps, and registers spill.
        _function("i32", "thread", [], "mov.u32 $0, %tid.x", "=r"),
        _function("i32", "block", [], "mov.u32 $0, %ctaid.x", "=r"),
        _function("i32", "uniform", ["i32"], "shfl.sync.idx.b32 $0, $1, 0, 31, -1", "=r,r"),
        _function("void", "block_barrier", [], "bar.sync 0", "~{memory}"),
        _function("void", "warp_barrier", [], "bar.warp.sync -1", "~{memory}"),
        _function("i32", "shuffle", ["i32", "i32"], "shfl.sync.bfly.b32 $0, $1, $2, 31, -1", "=r,r,r"),
        _function("float", "rough_inverse", ["float"], "rcp.approx.ftz.f32 $0, $1", "=f,f", pure=True),
        _function("float", "rough_inverse_root", ["float"], "rsqrt.approx.ftz.f32 $0, $1", "=f,f", pure=True),
        _function(
            "float", "rough_quotient", ["float"] * 2, "div.full.ftz.f32 $0, $1, $2", "=f,f,f", pure=True
        ),
        _function("float", "rough_root", ["float"], "sqrt.approx.ftz.f32 $0, $1", "=f,f", pure=True),
        _mma(),
    ]
)
