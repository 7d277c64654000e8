"""The study's tables and plot."""

import json

import pandas as pd
from matplotlib.figure import Figure


def write_findings(results, blend, directory):
    """Write results.csv, blend.json and sweep.png, and print the means over seeds."""
    results.to_csv(directory / "results.csv", index=False)
    (directory / "blend.json").write_text(json.dumps(blend, indent=2))
    means = results.groupby(["model", "draws", "per", "n"]).agg(
        ndcg=("ndcg@10", "mean"),
        sd=("ndcg@10", "std"),
        epochs=("epochs", "mean"),
        seconds=("seconds", "mean"),
    )
    print(means.round(4).to_string(), pd.DataFrame(blend["test"]).T.round(4), sep="\n\n")
    figure = Figure((9, 3.6), layout="constrained")
    for axes, model in zip(figure.subplots(1, 2, sharey=True), ("mlp", "mf-bpr"), strict=True):
        for per in ("positive", "user"):
            line = means.loc[model, "uniform", per]
            axes.errorbar(
                line.index, line.ndcg, line.sd.fillna(0), marker="o", capsize=3, label=f"per {per}"
            )
        for name, style in (("als", "--"), ("popularity", ":")):
            axes.axhline(means.loc[name].ndcg.iloc[0], color="grey", linestyle=style, label=name)
        axes.set(
            title=model, xlabel="negatives (n)", xscale="log", ylim=(0, 1.1 * means.ndcg.max())
        )
        axes.set_xticks(line.index, line.index)
        axes.minorticks_off()
    figure.axes[0].set_ylabel("NDCG@10 on test")
    figure.axes[0].legend(loc="lower right", ncols=2)
    figure.savefig(directory / "sweep.png", dpi=110)
    print(f"\nWrote results.csv, blend.json and sweep.png to {directory}")
