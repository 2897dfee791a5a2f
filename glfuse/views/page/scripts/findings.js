// A finding's box, in the summary and beside its card.

const FATES = {
  gone: ["good", "Gone in the fixed model."],
  left: ["bad", "The fixed model still has it."],
  warning: ["warn", "The fixed model has it only as a warning."],
  somewhere: ["warn", "The fixed model has this kind of fault, perhaps at another place."],
  other: ["warn", "Not found here in the fixed model, but that still has findings on this engine."],
  "not asked": ["plain", "LiteRT's interpreter did not run the fixed model."],
  "not run": ["plain", "The fixed model was not run on this engine."],
};

/** `alike` are further findings of the same code, engine and fate, which get just a link. */
function findingBox(finding, alike = []) {
  const isFinding = finding.kind === "finding";
  const remark = check ? finding.predicted && ", predicted" : ", predicted, not run";
  const [layer, fate] = [layerOf(finding.operator), FATES[finding.fate]];
  return html(
    `article.finding.${isFinding ? "bad" : "warn"}`,
    html(
      "h4",
      html("span.sign", { "aria-hidden": "true" }, isFinding ? "!" : "?"),
      html("code", finding.code),
      html("span.faint", finding.kind, finding.engine && ` on ${finding.engine}`, remark),
    ),
    layer && html("p", "In ", html("code", layer)),
    html("p", `${capitalized(finding.message)}.`),
    fate && html("p", html(`b.fate.${fate[0]}`, fate[1])),
    finding.fate !== "gone" && html("p", html("b", "Remedy: "), withCode(finding.remedy)),
    finding.lines.length > 0 && html("details", html("summary", "The code at fault"), html("pre", finding.lines.join("\n"))),
    html(
      "p.actions",
      finding.operator !== null && operatorButton(finding, `Go to ${operatorName(finding.operator)}`),
      finding.step !== null && action("See the decision behind it", () => selectStep(finding.step)),
    ),
    alike.length > 0 && html("div.actions.alike", "Also at", paged(alike, (other) => operatorButton(other), 6)),
  );
}
