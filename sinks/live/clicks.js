// A redraw between a press and its release replaces the link, and the browser then drops the click.
// These listeners outlive the redraws, and so does the rule that highlights the card.
window.ssepipeHighlight ??= (() => {
  const highlight = document.head.appendChild(document.createElement("style"));
  let link;
  addEventListener("pointerdown", (event) => {
    link = event.button ? null : event.target.closest?.(".ssepipe a");
  }, true);
  addEventListener("pointerup", () => {
    const id = link?.closest(".sp-cite") && link.hash.slice(1);
    highlight.textContent = id ? `#${CSS.escape(id)} { --highlight: 2px; }` : "";
    if (!link || link.isConnected) return;
    if (id) document.getElementById(id)?.scrollIntoView();
    else link.click();
  }, true);
  return highlight;
})();
