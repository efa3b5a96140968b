// Keeps the live parts of a page current, and says when the backend is gone.
{
  const parts = (page) => [...page.querySelectorAll("#live, [data-live]")];
  const shown = new Map(parts(document).map((part) => [part.id, part.innerHTML]));

  // It takes neither the keyboard's focus, an open fold nor a table's scroll position away.
  const swap = (part, next) => {
    const stops = () => [...part.querySelectorAll("a, button, summary, [tabindex]")];
    const name = (stop) => stop.ariaLabel ?? `${stop.getAttribute("href")} ${stop.textContent}`;
    const state = (stop) => [stop.scrollLeft, stop === document.activeElement, stop.parentElement.open];
    const before = new Map(stops().map((stop) => [name(stop), state(stop)]));
    shown.set(part.id, next.innerHTML);
    part.replaceChildren(...next.childNodes);
    for (const stop of stops()) {
      const [left, focused, open] = before.get(name(stop)) ?? [0, false, false];
      if (open) stop.parentElement.open = true;
      stop.scrollLeft = left;
      if (focused) stop.focus({ preventScroll: true });
    }
  };

  // A page that has to read every task of a study says how many seconds to leave between readings.
  const restsUntil = (page) => Date.now() + 1000 * (page.getElementById("live")?.dataset.rest ?? 0);
  let dueAt = restsUntil(document);

  const refresh = async (gone) => {
    const due = shown.size && Date.now() >= dueAt;
    const address = due ? location.href : gone.dataset.health;
    const response = await fetch(address, { signal: AbortSignal.timeout(15000) });
    if (response.status >= 500) throw new Error(response.statusText);
    if (!due) return;
    if (response.redirected || !response.ok) return location.reload();
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    dueAt = restsUntil(page);
    if (!getSelection().isCollapsed) return;
    for (const next of parts(page)) {
      if (next.innerHTML !== shown.get(next.id)) swap(document.getElementById(next.id), next);
    }
  };

  window.watching ??= (async () => {
    const gone = document.getElementById("gone");
    for (;;) {
      await new Promise((wake) => setTimeout(wake, 2000));
      if (!document.hidden) gone.hidden = await refresh(gone).then(() => true, () => false);
    }
  })();
}
