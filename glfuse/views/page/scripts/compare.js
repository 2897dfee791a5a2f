// The panel that sets any two plans side by side. No cost is shown without its plan's standing.

const MOST_NAMED = 6;
const MOST_OPENED = 4;

/** A plan without code does not know its weights' size, so the other's are left out too. */
const knowsWeights = (pair) => pair.every((variant) => variant.hasGlsl);
const bytesIn = (pair, variant) => (knowsWeights(pair) ? variant.bytes : variant.tensorBytes);

function comparePanel() {
  if (data.variants.length < 2) {
    return html("p.empty", withCode("`glfuse explain --compare tuned` or `--compare mali` sets another plan beside this one."));
  }
  const pair = [state.base, state.variant].map((number) => data.variants[number]);
  const traffic = `Memory traffic${knowsWeights(pair) ? "" : ", weights apart"}`;
  return [
    html("div.stretch.sides", sideChoice("base", "Left side"), sideChoice("variant", "Right side")),
    html(
      "div.totals",
      measureBars(pair, "Estimated cost, as fix gives it", (variant) => variant.cost, formatCount, { countsCpu: true }),
      measureBars(pair, "Dispatches", (variant) => variant.labels.length, whole),
      measureBars(pair, traffic, (variant) => sum(bytesIn(pair, variant)), formatBytes),
      measureBars(pair, "Time on this machine", (variant) => variant.ms && sum(variant.ms), formatTime),
      measureBars(pair, "Tensors alive at once", (variant) => variant.peakBytes, formatBytes),
    ),
    pair.some((variant) => variant.isFixed) &&
      html("p.faint.small", "The fixed model is ", html("code", data.fixed.name), ". Each model is judged against its own reference, not against the other."),
    !pair.some((variant) => variant.isStandIn) && differences(pair),
  ];
}

function sideChoice(key, label) {
  const variant = data.variants[state[key]];
  const option = ({ name }, number) => html("option", { value: number, selected: number === state[key] }, name);
  const remarks = [variant.standing.detail, variant.untimed && `not timed, since ${variant.untimed}`, variant.isStandIn && "it does not show its plan", variant.isForecast && "its plan is a forecast"];
  return html(
    "div",
    html("select", { id: `side-${key}`, "aria-label": label, onchange: ({ target }) => update({ [key]: Number(target.value) }) }, data.variants.map(option)),
    html("p", standingOf(variant), " ", html("span.faint.small", withCode(remarks.filter(Boolean).join("; ")))),
  );
}

/** A plan that does not start has no figures, and one with a part on the CPU no ratio that leaves that out. */
function measureBars(pair, title, measure, format, { countsCpu = false } = {}) {
  const values = pair.map((variant) => (variant.isStandIn || !variant.starts ? null : measure(variant)));
  const hasRatio = values[0] > 0 && values[1] !== null && (countsCpu || pair.every((variant) => !variant.onCpu));
  const row = (value, side) => [
    html("span", pair[side].name, " ", pair[side].standing.kind !== "good" && standingOf(pair[side])),
    bar(value / largest(values)),
    html("b", value === null ? "–" : format(value)),
    html("span.faint", side > 0 && hasRatio && formatRatio(...values)),
  ];
  return values.some((value) => value !== null) && section(title, html("div.bars", values.map(row)));
}

function differences(pair) {
  const stretches = stretchesOf(pair);
  const [alike, different] = [true, false].map((wanted) => stretches.filter((stretch) => isAlike(pair, stretch) === wanted));
  const hasFault = (stretch) => pair.some((variant, side) => faultsAt(variant, operatorsIn(variant, stretch[side])).length);
  different.sort((a, b) => hasFault(b) - hasFault(a));
  const list = (listed) => [
    listed.length > 0 && html("div.stretch.heads", pair.map((variant) => html("div", html("b", variant.name), " ", standingOf(variant)))),
    paged(listed, (stretch) => stretchRow(pair, stretch)),
  ];
  return [
    html("section.different", html("h3", `Where they differ: ${whole(different.length)} of ${counted(stretches.length, "place")}`), list(different)),
    alike.length > 0 &&
      html("details.same", html("summary", `${counted(alike.length, "place")} fused alike, where only kernels and workgroups can differ`), list(alike)),
  ];
}

/** The code of both sides opens under their stretch. */
function stretchRow(pair, stretch) {
  const row = html("div.stretch");
  const drawers = pair.map(() => html("div.drawer"));
  function toggle(button, variant, number) {
    const opens = button.getAttribute("aria-expanded") !== "true";
    for (const other of row.querySelectorAll("[aria-expanded]")) other.setAttribute("aria-expanded", opens && other === button);
    pair.forEach((one, side) => {
      const isClicked = sides[side].contains(button);
      fill(drawers[side], opens && sideCode(one, isClicked ? [number] : stretch[side].dispatches));
    });
    if (variant === plan) selectCard(dispatchCards[number], { tab: "compare" });
    if (opens) drawers[0].scrollIntoView({ block: "nearest" });
  }
  const sides = pair.map((variant, side) => stretchSide(pair, variant, stretch[side], toggle));
  const changes = stretch.flatMap((side) => side.changes);
  return fill(row, sides, changes.length > 0 && html("p.replaced", "Changed by fix: ", html("code", changes.map(changeText).join("; "))), drawers);
}

function stretchSide(pair, variant, { dispatches, onCpu, noKernel }, toggle) {
  const outside = (positions, where) =>
    positions.length > 0 && html("div", html("code", operatorList(variant, positions)), faultMarks(variant, positions), html("div.faint.small", where));
  return html(
    "div",
    paged(dispatches, (number) => dispatchLine(pair, variant, number, toggle), 8),
    outside(noKernel, "no kernel"),
    outside(onCpu, "on the CPU"),
    !dispatches.length && !onCpu.length && !noKernel.length && html("span.faint", "no dispatch"),
  );
}

const faultMarks = (variant, positions) => faultsAt(variant, positions).map((code) => html("div.small", html("b.bad", `! ${code}`)));

function sideCode(variant, dispatches) {
  const rest = dispatches.length - MOST_OPENED;
  return [
    dispatches.slice(0, MOST_OPENED).map((number) => dispatchCode(variant, number)),
    rest > 0 && html("p.faint", `Select one of the other ${counted(rest, "dispatch")} above for its code.`),
    !dispatches.length && html("p.faint", `${variant.name} has no code here.`),
  ];
}

const nameIn = (variant) => (position) => `${kindOf(variant, position) ?? "operator"} #${position}`;

function operatorList(variant, positions) {
  const rest = positions.length - MOST_NAMED;
  return positions.slice(0, MOST_NAMED).map(nameIn(variant)).join(", ") + (rest > 0 ? ` and ${whole(rest)} more` : "");
}

function dispatchLine(pair, variant, number, toggle) {
  const [workload, workgroup] = variant.shapes[number].map((size) => size.join("x"));
  const figures = [variant.hasGlsl && `${workload} in ${workgroup}`, formatBytes(bytesIn(pair, variant)[number]), variant.ms && formatTime(variant.ms[number])];
  const label = html("code", operatorList(variant, variant.operators[number]));
  return html(
    "div",
    action(label, ({ currentTarget }) => toggle(currentTarget, variant, number), { "aria-expanded": "false", title: `Show its ${variant.hasGlsl ? "code" : "operations"}` }),
    faultMarks(variant, variant.operators[number]),
    html("div.faint.small", figures.filter(Boolean).join(" · ")),
  );
}

function dispatchCode(variant, number) {
  const listing = variant.listings[number];
  return [
    html("h4", `${variant.name}: dispatch ${number} `, html("code.faint", variant.labels[number])),
    listing === null
      ? html("p.faint", withCode("Its code is left out, to keep the page small; `glfuse fuse --shaders` writes it."))
      : codeView(listing, variant.operators[number], { nameOf: nameIn(variant) }),
  ];
}
