// The panel that goes through the passes, one decision at a time.

const NARROW_SKETCH = 390;
const stepper = { onlyApplied: false, controls: null, shown: null, body: html("div") };

function stepAfter(direction) {
  for (let number = state.step + direction; number in steps; number += direction) {
    if (steps[number].applied || !stepper.onlyApplied) return number;
  }
  return null;
}

function stepBy(direction) {
  if (steps.length) selectStep(stepAfter(direction) ?? state.step);
}

function stepsPanel() {
  if (!steps.length) return html("p.empty", "No pass had anything to decide.");
  stepper.controls ??= stepperControls();
  showStep();
  return [stepper.controls, stepper.body];
}

/** Made once, so that the slider survives while it is dragged. */
function stepperControls() {
  const passButton = (name) => {
    const decisions = steps.filter((step) => step.pass === name);
    const applied = decisions.filter((step) => step.applied);
    return html(
      "button",
      { value: name, title: `${applied.length} applied of ${counted(decisions.length, "decision")}`, onclick: () => selectStep(steps.indexOf(applied[0] ?? decisions[0])) },
      name,
      html("span.faint", ` ${applied.length}/${decisions.length}`),
    );
  };
  const filter = ({ target }) => {
    Object.assign(stepper, { onlyApplied: target.checked, shown: null });
    showStep();
  };
  return html(
    "div.stepper",
    html("div.passes.segmented", { role: "group", "aria-label": "Passes" }, [...new Set(steps.map((step) => step.pass))].map(passButton)),
    html(
      "div.transport",
      html("button.previous", { onclick: () => stepBy(-1), title: "Previous decision ( [ )" }, "← Previous"),
      html("button.next", { onclick: () => stepBy(1), title: "Next decision ( ] )" }, "Next →"),
      html("input", { type: "range", max: steps.length - 1, "aria-label": "Decision", oninput: ({ target }) => selectStep(Number(target.value)) }),
      html("output"),
      html("label", html("input", { type: "checkbox", onchange: filter }), " skip refusals"),
    ),
  );
}

function showStep() {
  if (!stepper.controls || stepper.shown === state.step) return;
  stepper.shown = state.step;
  const [step, control] = [steps[state.step], (selector) => stepper.controls.querySelector(selector)];
  showChoice(control(".passes"), step.pass);
  control("[type=range]").value = state.step;
  control("output").textContent = `${whole(state.step + 1)} of ${whole(steps.length)}`;
  control(".previous").disabled = stepAfter(-1) === null;
  control(".next").disabled = stepAfter(1) === null;
  fill(
    stepper.body,
    html(
      `div.outcome.${step.applied ? "good" : "plain"}`,
      html("b", step.applied ? "✓ Applied" : "✕ Refused"),
      html("span", `${step.message}.`),
      html("code.faint", step.applied ? appliedName(step) : step.reason),
    ),
    data.findings.filter((finding) => finding.step === state.step).map(consequence),
    step.renaming && renamingView(step.renaming),
    step.applied ? appliedColumns(step) : refusedColumns(step),
  );
  requestAnimationFrame(scrollToSeam);
}

/** Only glfuse's own shaders have switches. */
const appliedName = (step) => (!plan.isForecast && !plan.isStandIn ? `--switch-off ${step.switch}` : step.pass);

function consequence(finding) {
  const kind = finding.kind === "finding" ? "bad" : "warn";
  const label = `${finding.code} at ${operatorName(finding.operator)}`;
  return html(`p.outcome.${kind}`, html("b", `It leads to a ${finding.kind}`), operatorButton(finding, label));
}

/** In long code, what matters is a marked name; else the producer's end, and where another operator's lines begin. */
function scrollToSeam() {
  const producer = stepper.body.querySelector(".before .code");
  producer?.scrollTo(0, producer.scrollHeight);
  const result = stepper.body.querySelector(".after .code");
  const rows = [...(result?.querySelectorAll(".owned") ?? [])];
  const seam = rows.findLast((row, n) => n > 0 && row.dataset.operator !== rows[n - 1].dataset.operator);
  if (seam) result.scrollTo(0, seam.offsetTop - result.clientHeight / 2);
  for (const code of [producer, result]) {
    const mark = code?.querySelector("mark.stale") ?? code?.querySelector(".renamed, mark.old");
    if (mark) code.scrollTo(0, mark.closest(".row").offsetTop - code.clientHeight / 2);
  }
}

function appliedColumns(step) {
  const order = tintOrder([...step.code, step.result]);
  const note = step.isLater && ", with later decisions of this pass";
  const isAtEnd = step.isLater && !("result" in step);
  const sketches = [section("Before", sketchView(step.before, false)), section(isAtEnd ? "After, once all operators are rewritten" : "After", sketchView(step.after, false))];
  const isWide = [step.before, step.after].some(({ shape }) => data.shapes[shape].size[0] > NARROW_SKETCH);
  for (const sketch of sketches) sketch.classList.toggle("wide", isWide);
  if (!step.result) return html("div.columns", sketches, html("p.faint.both", "This pass rewrites operators, before they have kernels."));
  const { renaming } = step;
  const code = [
    html("div.before", renaming && html("h3", "Code before"), step.code.map((one, n) => namedCode(one, order, { markName: renaming && !n && marksBefore(renaming) }))),
    html("div.after", renaming && html("h3", "Code after"), namedCode(step.result, order, { note, markName: renaming && !step.isLater && marksAfter(renaming) })),
  ];
  // Where names change, the code is the point, and the graph only its setting.
  return html("div.columns", renaming ? [code, sketches] : [sketches, code]);
}

function refusedColumns(step) {
  const order = tintOrder(step.code);
  return html(
    "div.columns",
    html("div.both", section("Before and after", sketchView(step.before, true))),
    step.code.map((code) => html("div.before", namedCode(code, order))),
  );
}

/** The same tints as in the cards, wherever the operators ended up together. */
function tintOrder(codes) {
  const [card] = steps[state.step].cards.slice(-1);
  const origins = codes.flatMap((code) => (code?.[1] == null ? [] : linesOf(code[1]).map((line) => line.origin)));
  const rows = cards[card]?.rows.map(([position]) => position) ?? [];
  return [...new Set([...rows, ...origins.filter((origin) => origin !== null)])];
}

function namedCode(code, order, { note, markName } = {}) {
  if (!code) return null;
  const [name, listing] = code;
  const view = listing === null ? html("p.faint", "This long draft is left out; the result shows it.") : codeView(listing, order, { markName });
  return [html("h4", html("code", name), note && html("span.faint", note)), view];
}

function sketchView({ shape, boxes }, isRefused) {
  const { size, box, corners, arrows } = data.shapes[shape];
  const arrow = ([source, target, line, head]) => {
    const isJudged = boxes[source][0] === "focus" && boxes[target][0] === "focus";
    return svg(`g.link.${isJudged ? (isRefused ? "lost" : "selected") : ""}`, svg("path.line", { d: line }), svg("path.head", { d: head }));
  };
  const node = ([role, name, caption], number) =>
    svg(
      `g.node.${role}`,
      { transform: `translate(${corners[number]})` },
      svg("rect", { width: box[0], height: box[1], rx: role === "tensor" ? box[1] / 2 : 6 }),
      svg("text", { x: box[0] / 2, y: caption ? 13.5 : 20 }, name),
      caption && svg("text", { x: box[0] / 2, y: 26 }, caption),
    );
  const [width, height] = size.map((length) => length + 4);
  return html("div.sketch", svg("svg.graph", { viewBox: `-2 -2 ${width} ${height}`, style: `--width: ${width}px` }, arrows.map(arrow), boxes.map(node)));
}
