"""What the two JAX peers ask of their device."""

import jax


def configure(precision: str) -> None:
    jax.config.update("jax_default_matmul_precision", {"float32": "highest", "tf32": "default"}[precision])
    # JAX reads JAX_COMPILATION_CACHE_DIR by itself, but would leave out whatever compiles within a second.
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def peak_memory() -> int | None:
    statistics = jax.devices()[0].memory_stats()
    return statistics["peak_bytes_in_use"] if statistics else None
