// A finding's box, in the summary and beside its card.

/** `alike` are further findings of the same code, which get just a link. */
function findingBox(finding, alike = []) {
  const isFinding = finding.kind === "finding";
  const remark = check ? finding.predicted && ", predicted" : ", predicted, not run";
  return html(
    `article.finding.${isFinding ? "bad" : "warn"}`,
    html(
      "h4",
      html("span.sign", { "aria-hidden": "true" }, isFinding ? "!" : "?"),
      html("code", finding.code),
      html("span.faint", finding.kind, remark),
    ),
    html("p", `${capitalized(finding.message)}.`),
    html("p", html("b", "Remedy: "), withCode(finding.remedy)),
    finding.lines.length > 0 && html("details", html("summary", "The code at fault"), html("pre", finding.lines.join("\n"))),
    html(
      "p.actions",
      finding.operator !== null && operatorButton(finding, `Go to ${operatorName(finding.operator)}`),
      finding.step !== null && action("See the decision behind it", () => selectStep(finding.step)),
    ),
    alike.length > 0 && html("div.actions.alike", "Also at", paged(alike, (other) => operatorButton(other), 12)),
  );
}
