// Keeps a page fresh by fetching it again, and swapping in those of its [data-live] parts that changed.

let timer;
let request;

function schedule() {
  clearTimeout(timer);
  timer = setTimeout(() => {
    // A hidden tab costs the store nothing, and text that is being copied stays put.
    if (document.hidden || !getSelection().isCollapsed) schedule();
    else refresh();
  }, document.body.dataset.refreshSeconds * 1000);
}

function swap(fresh) {
  for (const part of document.querySelectorAll("[data-live]")) {
    const next = fresh.getElementById(part.id);
    if (!next) return location.reload();
    if (next.isEqualNode(part)) continue;
    const focused = [...part.querySelectorAll("a")].indexOf(document.activeElement);
    const scrolled = [...part.querySelectorAll(".scroll")].map((box) => [box.scrollLeft, box.scrollTop]);
    part.replaceWith(next);
    next.querySelectorAll("a")[focused]?.focus({ preventScroll: true });
    next.querySelectorAll(".scroll").forEach((box, i) => box.scrollTo(...(scrolled[i] ?? [0, 0])));
  }
  document.body.dataset.refreshSeconds = fresh.body.dataset.refreshSeconds;
}

async function refresh() {
  clearTimeout(timer);
  request?.abort();
  const { signal } = (request = new AbortController());
  let stale = true;
  try {
    const response = await fetch(location.origin + location.pathname + location.search, { signal });
    const html = await response.text();
    if (response.ok) swap(new DOMParser().parseFromString(html, "text/html"));
    stale = !response.ok && !document.getElementById("problem");
  } catch {
    if (signal.aborted) return;
  }
  document.getElementById("stale").hidden = !stale;
  schedule();
}

document.getElementById("search")?.addEventListener("input", (event) => {
  const url = new URL(document.URL);
  url.search = new URLSearchParams(new FormData(event.currentTarget));
  history.replaceState(null, "", url);
  refresh();
});

schedule();
