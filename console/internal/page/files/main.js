// Chooses the screen by the address, and keeps it up to date.

import { el, patch } from "./dom.js";
import { live, sampleStatus, sampleTopics } from "./live.js";
import { current, href } from "./route.js";
import { app } from "./screens/app.js";
import { letters } from "./screens/letters.js";
import { overview } from "./screens/overview.js";
import { table } from "./screens/table.js";
import { tables } from "./screens/tables.js";
import { topic } from "./screens/topic.js";
import { topics } from "./screens/topics.js";
import { empty, heading, loading } from "./widgets.js";

const statusEveryMs = 1000, screenEveryMs = 1000, topicsEveryMs = 3000;

/** @type {{path: string, title: string, open: (name: string) => View}[]} */
const sections = [
  { path: "", title: "Overview", open: overview },
  { path: "apps", title: "Topology", open: app },
  { path: "tables", title: "Tables", open: (name) => name ? table(name) : tables() },
  { path: "topics", title: "Topics", open: (name) => name ? topic(name) : topics() },
  { path: "dead-letters", title: "Dead letters", open: letters },
];

/** @type {View} */
const nowhere = { render: () => [heading("No such screen"), empty("Choose one at the top of the page.")] };

const [bar, outage, screen] = ["bar", "outage", "screen"].map((id) => /** @type {HTMLElement} */ (document.getElementById(id)));

let route = current();
let view = open();
let visit = new AbortController(); // ends when the address changes
let paused = false;
/** @type {Date | undefined} when the status last came */
let heard;
/** @type {Error | undefined} */
let statusFailure;
/** @type {Error | undefined} */
let screenFailure;

/** @type {() => View} */
function open() {
  const section = sections.find((s) => s.path === route.section);
  document.title = [route.name, section?.title, "weir"].filter(Boolean).join(" · ");
  return section?.open(route.name) ?? nowhere;
}

/** @type {() => void} */
function draw() {
  const [tone, word] = paused ? ["", "Paused"] : statusFailure ? ["bad", "Disconnected"] : heard ? ["good", "Live"] : ["", "Connecting"];
  patch(bar, [
    el("button.skip", { onclick: focusScreen }, "Skip to the content"),
    el("a.brand", { href: href("") }, el("img", { src: "icon.svg", alt: "", width: 24, height: 24 }), "weir"),
    el("nav", { "aria-label": "Screens" }, sections.map(({ path, title }) =>
      el("a", { href: href(path), "aria-current": path === route.section && "page" }, title))),
    el(`span.state.${tone}`, { role: "status" }, word),
    el("button.pause", { onclick: () => { paused = !paused; draw(); } }, paused ? "Resume" : "Pause"),
  ]);
  patch(outage, statusFailure && el("p", {},
    el("strong", {}, "Disconnected: "), `${statusFailure.message}. `,
    heard && `What you see is from ${heard.toLocaleTimeString()}. `, !paused && "Trying again every second."
  ));
  screen.classList.toggle("stale", Boolean(statusFailure));
  patch(screen, heard ? view.render(route.query, statusFailure ? undefined : screenFailure) : !statusFailure && loading());
}

/** @type {() => void} */
function focusScreen() {
  screen.querySelector("h1")?.focus({ preventScroll: true });
}

/**
 * Runs a job now, and again after each rest until the signal. Runs never overlap, so a
 * slow server gets fewer calls.
 * @type {(restMs: number, job: () => Promise<void> | undefined, report: (failure?: Error) => void, signal?: AbortSignal) => Promise<void>}
 */
async function repeat(restMs, job, report, signal) {
  for (let first = true; !signal?.aborted; first = false) {
    if (first || !paused && !document.hidden) {
      const failure = await job()?.then(() => undefined, (/** @type {Error} */ error) => error);
      if (signal?.aborted) return;
      report(failure);
      draw();
    }
    await new Promise((resolve) => setTimeout(resolve, restMs));
  }
}

/** @type {() => void} */
function follow() {
  visit.abort();
  visit = new AbortController();
  screenFailure = undefined;
  const { signal } = visit;
  if (view.refresh) repeat(screenEveryMs, () => view.refresh?.(route.query, signal), (failure) => screenFailure = failure, signal);
  draw();
}

addEventListener("hashchange", () => {
  const before = route;
  route = current();
  if (route.section === before.section && route.name === before.name) return follow();
  view = open();
  screen.replaceChildren();
  follow();
  scrollTo(0, 0);
  focusScreen();
});

addEventListener("keydown", (event) => {
  const field = screen.querySelector("input");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !field || event.target === field) return;
  event.preventDefault();
  field.focus();
  field.select();
});

repeat(statusEveryMs, sampleStatus, (failure) => {
  statusFailure = failure;
  if (!failure) heard = new Date();
});
repeat(topicsEveryMs, sampleTopics, (failure) => live.topicsFailure = failure);
follow();
