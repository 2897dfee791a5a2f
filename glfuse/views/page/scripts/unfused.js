// The panel that counts the unfused edges by reason, and lists them.

function reasonRow({ code, title, count }) {
  return html(
    "button.reason",
    { value: code, onclick: () => toggleReason(code) },
    badge(code),
    html("span", title),
    bar(count / data.reasons[0].count),
    html("b", whole(count)),
  );
}

function unfusedPanel() {
  const total = sum(data.reasons.map((reason) => reason.count));
  const chosen = reasons.get(state.reason);
  const listed = links.flatMap((link, n) => (link.reason && (!chosen || link.reason === chosen.code) ? [n] : []));
  // The list stays as it is, so that the reader can go down it while the graph follows.
  const item = (number) => linkItem(number, () => selectLink(number, { tab: "unfused" }));
  return [
    html("h2", `${counted(total, "edge")} not fused`),
    total > 0 && html("p.faint", "Each goes through memory. Choose a reason to see only its edges."),
    html("div.list", data.reasons.map(reasonRow)),
    section(chosen ? html("code", chosen.code) : "All reasons", chosen && html("p", chosen.rule), paged(listed, item)),
  ];
}
