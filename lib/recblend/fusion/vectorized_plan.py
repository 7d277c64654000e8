"""The vectorized plan: the rows of the SQL plan, from NumPy over the lists of whole users."""

from recblend.backends.protocols import Executor
from recblend.config.ensemble import EnsembleOptions
from recblend.config.methods import METHODS
from recblend.fusion import rule_step
from recblend.fusion.blend import Blend
from recblend.fusion.points import substitute_constants
from recblend.kernels.candidates import CandidateKernel
from recblend.kernels.fusion import FusionKernel
from recblend.plan import build_query
from recblend.ranking.kernel_inputs import add_ranked_tables, build_row_filter
from recblend.tables.vectorized import KernelInputs, KernelStep


def find_unsupported_option(options: EnsembleOptions) -> str | None:
    """Return the option that only the SQL plan covers, if there is one."""
    method = METHODS[options.method]
    if not method.combine or method.unlisted_points or method.has_context or method.reranks:
        return f"--method {options.method}"
    return None


def build_step(executor: Executor, blend: Blend) -> KernelStep:
    """Return the kernel that computes `blend.columns` and the summary's counts."""
    options, method, fallback = blend.options, blend.method, blend.rules.fallback
    inputs, model_count = KernelInputs(), len(blend.models)
    tables = [*blend.models, fallback] if fallback and fallback.has_column("user") else blend.models
    list_inputs = add_ranked_tables(inputs, tables, with_scores=method.needs_scores)
    if blend.expands_fallback:
        items = executor.materialize(blend.rules.select_fallback_items(options.k))
        rows = blend.rules.select_fallback_rows(items, blend.models)
        rows = build_query("select *, 0 - key as score from $rows", rows=rows)
        list_inputs.append(inputs.add_rows(rows, blend.models[0], ["key", "score"]))
    default_users = list_inputs[:model_count] if fallback else ()
    assert blend.combiner is not None
    kernel = FusionKernel(
        list_inputs=list_inputs,
        model_count=model_count,
        weights=blend.weights,
        row_filter=build_row_filter(executor, inputs, blend.rules, default_users),
        depth=blend.depth,
        k=options.k,
        terms=method.terms or [("", substitute_constants(method.points, options))],
        learned=[options.learned[model.name] for model in blend.active_models if method.terms],
        combiner=blend.combiner,
        rounding=blend.round_points("value"),
        explain=options.explain,
    )
    if not options.has_list_rules:
        return KernelStep(inputs, kernel, rule_step.build_output_schema(blend))
    candidates = CandidateKernel.from_kernel(kernel, keeps_deep_items=blend.keeps_deep_items)
    return rule_step.build_step(executor, blend, inputs, candidates, kernel.row_filter)
