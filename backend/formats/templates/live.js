// Keeps #live current without taking the keyboard's focus, a selection or a table's scroll position away.
const live = document.getElementById("live");
let shown = live.innerHTML;
async function refresh() {
  const response = await fetch(location.href);
  if (response.redirected) return location.reload();
  const next = new DOMParser().parseFromString(await response.text(), "text/html").getElementById("live");
  if (!next || next.innerHTML === shown || !getSelection().isCollapsed) return;
  const stops = () => [...live.querySelectorAll("a, [tabindex]")];
  const name = (stop) => stop.getAttribute("href") ?? stop.ariaLabel;
  const before = new Map(stops().map((stop) => [name(stop), [stop.scrollLeft, stop === document.activeElement]]));
  shown = next.innerHTML;
  live.replaceChildren(...next.childNodes);
  for (const stop of stops()) {
    const [left, focused] = before.get(name(stop)) ?? [0, false];
    stop.scrollLeft = left;
    if (focused) stop.focus({ preventScroll: true });
  }
}
(async () => {
  for (;;) {
    await new Promise((wake) => setTimeout(wake, 2000));
    if (!document.hidden) await refresh().catch(() => {});
  }
})();
