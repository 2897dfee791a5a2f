// The panel that the page opens on: the verdict, the findings, and the outputs.

function summaryPanel() {
  const findings = data.findings.filter((finding) => finding.kind === "finding");
  const worst = check?.outputs.filter(({ error }) => error !== null).sort((a, b) => Number(b.error) - Number(a.error))[0];
  const pictures = worst && picturesOf(cards[worst.card].tensors[0]);
  const leadsWithBlockers = (findings[0]?.isInTable && blockersOn(plan.engine)[0]?.blocks === "stops") || findings.every((finding) => finding.isInTable);
  return [
    verdict(findings),
    repairSection() ?? enginesSection(),
    leadsWithBlockers && blockersSection(),
    paged(causes(), ([first, ...alike]) => findingBox(first, alike.filter((other) => !other.isInTable)), 3),
    !leadsWithBlockers && blockersSection(),
    blockersElsewhere(),
    section(`The plan (${plan.name})`, totals()),
    check && section(`Outputs (${plan.name})`, outputsTable()),
    pictures && section(["Output ", html("code", cards[worst.card].title)], pictures),
    reasons.size > 0 && section("Why edges are not fused", html("div.list", data.reasons.map(reasonRow))),
    dispatchCards.length > 3 && !plan.isStandIn && section(plan.ms ? "Slowest dispatches" : "Most memory traffic", costliestTable()),
    check && section("The run", runFacts()),
    data.notes.map((note) => html("p", `Note: ${note}.`)),
    html("p.faint.small", `Select a card for its ${plan.hasGlsl ? "code" : "operations"}, or an edge for why it was not fused.`),
  ];
}

function totals() {
  const operators = Object.values(data.operators);
  const absent = operators.filter((operator) => !operator.cards.length).length;
  const costs = [
    [whole(dispatchCards.length), dispatchCards.length === 1 ? "dispatch" : "dispatches"],
    [formatBytes(sum(plan.bytes)), MOVED],
    plan.ms && [formatTime(sum(plan.ms)), "on this machine"],
  ];
  return [
    tiles([
      [whole(operators.length), operators.length === 1 ? "operator in the file" : "operators in the file"],
      plan.starts ? plan.onCpu > 0 && [whole(plan.onCpu), "on the CPU"] : ["all", "on the CPU"],
      ...(plan.isStandIn ? [] : costs),
    ]),
    !plan.starts && !plan.isStandIn && html("p.faint.small", "The graph and its costs are those of a plan that never runs."),
    absent > 0 &&
      html("p.faint.small", `The graph holds ${counted(operators.length - absent, "operator")}. It leaves out ${whole(absent)} whose result is a constant or is not needed.`),
  ];
}

/** Each cause once: its first finding, with all the engines that say the same, and then its other places. */
function causes() {
  const groupedBy = (items, keyOf) => Object.values(items.reduce((groups, item) => ((groups[keyOf(item)] ??= []).push(item), groups), {}));
  // A wrong result on any engine matters more than a box that repeats a row of the blockers.
  const isUrgent = ({ kind, isInTable }) => kind === "finding" && !isInTable;
  const ordered = [...data.findings].sort((a, b) => isUrgent(b) - isUrgent(a));
  const ofEngines = groupedBy(ordered, ({ kind, code, engine, fate }) => [kind, code, engine, fate]);
  const wording = (alike) => JSON.stringify([alike[0].kind, alike[0].message, alike[0].fate, alike[0].predicted, alike.map(({ operator }) => operator)]);
  return groupedBy(ofEngines, wording).map((shared) => {
    const [first, ...others] = shared[0];
    return [{ ...first, engine: shared.map(([{ engine }]) => engine).join(" and ") }, ...others];
  });
}

function verdict(findings) {
  const box = (kind, sign, title, text) =>
    html(`div.verdict.${kind}`, html("span.sign", { "aria-hidden": "true" }, sign), html("div", html("h2", title), text && html("p", text)));
  const unchecked = !check && `Nothing was run${data.unchecked && `: ${data.unchecked}`}.`;
  if (!findings.length) {
    if (check) return plan.standing.kind === "good" ? box("good", "✓", "No findings", check.coverage) : box("warn", "?", `No findings, but ${plan.standing.word}`, check.coverage);
    if (!data.findings.length) return box("plain", "i", "Decisions only", unchecked);
    return box("warn", "?", `Not run: ${counted(data.findings.length, "hazard")} predicted`, unchecked);
  }
  const outputs = check?.outputs.filter(({ precision }) => precision === check.precision);
  const wrong = outputs?.filter((output) => output.fails).length;
  const onEngine = data.engines ? ` on ${plan.engine}` : "";
  const consequences = [
    !plan.starts && `${counted(findings.length, "finding")}. Nothing would run on the GPU${onEngine}.`,
    plan.standing.word === "fails" && "It starts, and then fails.",
    plan.starts && plan.onCpu > 0 && `${counted(plan.onCpu, "operator")} would run on the CPU${onEngine}.`,
    wrong > 0 && `${outputs.length > 1 ? `${wrong} of ${outputs.length} outputs ${wrong > 1 ? "are" : "is"}` : "The output is"} wrong${onEngine} in ${check.precision}.`,
    unchecked,
  ];
  const title = plan.starts ? counted(findings.length, "finding") + (check ? "" : " predicted") : `${plan.name} ${check ? "does" : "would"} not start`;
  return box("bad", "!", title, consequences.filter(Boolean).join(" "));
}

function outputsTable() {
  return table(
    ["output", "in", " error", " unfused", " tolerance", " "],
    check.outputs.map(({ card, precision, error, unfused, tolerance, status, reason }) => [
      cardButton(card),
      html("span.unbroken", precision),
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
    first && html("p", "In the stored tensors, the error first passes the tolerance at ", operatorButton(first), "."),
    check.details.map((line) => html("p", line)),
    html("p.faint", `Inputs: ${check.inputs}. Renderer: ${check.renderer}. An error is a share of the largest expected magnitude.`),
  ];
}
