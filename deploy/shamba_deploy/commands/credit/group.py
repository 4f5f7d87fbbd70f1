"""The commands of the group, in the order that `--help` lists them."""

from shamba_deploy.commands.credit import analyses, applicants, policy
from shamba_deploy.terminal import new_app

app = new_app("Credit-risk methods for any loan table or snapshot.")

app.command()(applicants.simulate)
app.command(epilog=applicants.MODELS_HELP)(applicants.train)
app.command()(applicants.score)
app.command()(analyses.buckets)
app.command()(analyses.anomalies)
app.command()(analyses.unusual_days)
app.command()(analyses.fairness)
app.command()(policy.plan)
app.command()(policy.backtest)
app.command()(policy.decisions)
