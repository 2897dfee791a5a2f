// The panel that the page opens on: the verdict, the findings, and the outputs.

function summaryPanel() {
  const findings = data.findings.filter((finding) => finding.kind === "finding");
  const operators = Object.values(data.operators).filter((operator) => operator.cards.length);
  const worst = check?.outputs.filter(({ error }) => error !== null).sort((a, b) => Number(b.error) - Number(a.error))[0];
  const pictures = worst && picturesOf(worst.card);
  return [
    verdict(findings),
    tiles([
      [whole(operators.length), operators.length === 1 ? "operator" : "operators"],
      [whole(dispatchCards.length), dispatchCards.length === 1 ? "dispatch" : "dispatches"],
      plan.fails ? ["all", "on the CPU"] : plan.onCpu > 0 && [whole(plan.onCpu), "on the CPU"],
      [formatBytes(sum(plan.bytes)), "moved"],
      plan.ms && [formatTime(sum(plan.ms)), "on this machine"],
    ]),
    paged(findingsByCode(), ([first, ...alike]) => findingBox(first, true, alike), 3),
    check && section("Outputs", outputsTable()),
    pictures && section(["Output ", html("code", cards[worst.card].title)], pictures),
    reasons.size > 0 && section("Why edges are not fused", html("div.list", data.reasons.map(reasonRow))),
    dispatchCards.length > 3 && section(plan.ms ? "Slowest dispatches" : "Most memory traffic", costliestTable()),
    check && section("The run", runFacts()),
    data.notes.map((note) => html("p", `Note: ${note}.`)),
    html("p.faint.small", "Select a card for its GLSL, or an edge for why it was not fused."),
  ];
}

function findingsByCode() {
  const groups = {};
  for (const finding of data.findings) (groups[`${finding.kind} ${finding.code}`] ??= []).push(finding);
  return Object.values(groups);
}

function verdict(findings) {
  const box = (kind, sign, title, text) =>
    html(`div.verdict.${kind}`, html("span.sign", { "aria-hidden": "true" }, sign), html("div", html("h2", title), text && html("p", text)));
  const unchecked = !check && `Nothing was run${data.unchecked && `: ${data.unchecked}`}`;
  if (!findings.length) {
    if (!check) return box("plain", "i", "Decisions only", unchecked);
    return box("good", "✓", "No findings", check.coverage);
  }
  const wrong = check?.outputs.filter((output) => output.fails).length;
  const consequences = [
    plan.fails && "The delegate would not start.",
    plan.onCpu > 0 && `${counted(plan.onCpu, "operator")} would run on the CPU.`,
    wrong > 0 && (check.outputs.length > 1 ? `Wrong outputs: ${wrong} of ${check.outputs.length}.` : "The output is wrong."),
    unchecked,
  ];
  return box("bad", "!", counted(findings.length, "finding"), consequences.filter(Boolean).join(" "));
}

function outputsTable() {
  return table(
    ["output", " fused error", " unfused", " tolerance", " "],
    check.outputs.map(({ card, error, unfused, tolerance, status, reason }) => [
      cardButton(card),
      error === null ? "–" : formatError(error),
      unfused === null ? "–" : formatError(unfused),
      tolerance,
      html({ ok: "span.good", wrong: "b.bad" }[status] ?? "span", { title: reason ?? "" }, status),
    ]),
  );
}

function costliestTable() {
  const { of, format, label } = overlays[plan.ms ? "time" : "bytes"];
  const total = sum(dispatchCards.map(of)) || 1;
  const costliest = [...dispatchCards].sort((a, b) => of(b) - of(a)).slice(0, 3);
  const row = (number) => [cardButton(number), format(of(number)), `${Math.round((100 * of(number)) / total)}%`];
  return table(["dispatch", ` ${label.toLowerCase()}`, " share"], costliest.map(row));
}

function runFacts() {
  const first = check.firstDivergence;
  return [
    first !== null && html("p", "The error first passes the tolerance at ", cardButton(first), "."),
    check.details.map((line) => html("p", line)),
    html("p.faint", `Inputs: ${check.inputs}. Renderer: ${check.renderer}. An error is a share of the largest expected magnitude.`),
  ];
}
