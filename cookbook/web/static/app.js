// The address says what is shown, and the history's state how far down. So Back and reload keep both.

import { $, addressWith, ask, counted, say } from "./dom.js";
import { People } from "./people.js";
import { Photos } from "./photos.js";
import { closeViewer, openViewer } from "./viewer.js";

const PAGE = 30; // about a screen
const POLL_MS = 1500;
const POLLS_WHILE_INDEXING = 4; // between two refreshes, which take time from the indexer

let view = null;
let count = PAGE;
let work = Promise.resolve();
let revision = null;

const opened = () => new URLSearchParams(location.search).get("photo");

function go(address, state = null) {
  keepPlace();
  history[address === addressWith({}) ? "replaceState" : "pushState"](state, "", address);
  return show();
}

async function show() {
  const parameters = new URLSearchParams(location.search);
  parameters.delete("photo");
  if (!opened()) closeViewer();
  if (`${parameters}` !== `${view?.parameters}`) {
    const isPeople = parameters.get("view") === "people";
    const own = (view = isPeople ? new People(parameters, refresh) : new Photos(parameters));
    const place = history.state?.place;
    $("search").q.value = parameters.get("q") ?? "";
    $("to-photos").ariaCurrent = isPeople ? null : "page";
    $("to-people").ariaCurrent = isPeople ? "page" : null;
    document.title = $("heading").textContent = view.title;
    document.querySelector("main").ariaBusy = true;
    await fill(place?.count ?? PAGE, true, () => returnTo(place));
    if (view !== own) return;
  }
  if (!opened()) return;
  openViewer(opened(), view.items.find((item) => item.id === opened()));
  noteEnds();
}

// One load at a time, and an answer for a view that was left is dropped.
function fill(wanted, anew, settle = () => {}) {
  const own = view;
  return (work = work.then(async () => {
    if (view !== own) return;
    const failure = await own.load(wanted, anew).catch((error) => error);
    if (view !== own) return;
    const focused = document.activeElement.id;
    say("error", failure?.message);
    if (!failure) {
      own.isDrawn = true;
      own.draw((count = wanted), go);
    } else if (!own.isDrawn) {
      for (const id of ["content", "parts", "summary"]) $(id).replaceChildren();
    }
    $("tools").hidden = !(own instanceof People && own.isDrawn);
    $("more").hidden = !own.isDrawn || !(own.hasMore || own.items.length > count);
    document.querySelector("main").ariaBusy = false;
    if (focused && document.activeElement === document.body) ($(focused) ?? $("heading")).focus({ preventScroll: true });
    settle();
    nearTheEnd.disconnect(); // observing anew reports a button that is still in sight
    if (!failure) nearTheEnd.observe($("more"));
  }));
}

const more = () => fill(count + PAGE, false);
const nearTheEnd = new IntersectionObserver(([entry]) => entry.isIntersecting && more(), { rootMargin: "600px" });

function refresh() {
  const place = scrollY ? currentPlace() : null;
  const from = scrollY;
  return fill(count, true, () => place && scrollY === from && returnTo(place));
}

// By the first item in sight, since new photos or another width move every pixel.
function currentPlace() {
  const first = [...document.querySelectorAll("#content [data-id]")].find((node) => node.getBoundingClientRect().top >= 0);
  return { count, id: scrollY ? first?.dataset.id : null, top: first?.getBoundingClientRect().top, scrollY };
}

function returnTo(place) {
  const node = place?.id && document.querySelector(`#content [data-id="${CSS.escape(place.id)}"]`);
  scrollTo(0, node ? scrollY + node.getBoundingClientRect().top - place.top : (place?.scrollY ?? 0));
}

function keepPlace() {
  const isSettled = view?.isDrawn && document.querySelector("main").ariaBusy === "false";
  if (isSettled) history.replaceState({ ...history.state, place: currentPlace() }, "");
}

async function step(by) {
  const at = () => view.items.findIndex((item) => item.id === opened());
  if (at() + by >= count) await more();
  const item = at() >= 0 && view.items[at() + by];
  if (!item) return;
  history.replaceState({ ...history.state, place: currentPlace() }, "", addressWith({ photo: item.id }));
  show();
}

function noteEnds() {
  const at = view.items.findIndex((item) => item.id === opened());
  $("previous").disabled = at <= 0;
  $("next").disabled = at < 0 || (at + 1 >= view.items.length && !view.hasMore);
  if (document.activeElement.disabled) $("close").focus();
}

function leaveViewer() {
  if (history.state?.overGrid) return history.back();
  history.replaceState(history.state, "", addressWith({ photo: null }));
  show();
}

async function watch(skipped = 0) {
  try {
    const now = await ask("activity");
    say("activity", noteOn(now));
    const isDue = revision !== now.revision && (!now.indexing || skipped >= POLLS_WHILE_INDEXING);
    if (revision && isDue) await refresh();
    if (!revision || isDue) [revision, skipped] = [now.revision, 0];
  } catch (error) {
    say("activity", error.message);
  }
  setTimeout(watch, POLL_MS, skipped + 1);
}

function noteOn({ indexing, upgrading, waiting }) {
  if (upgrading) return indexing ? "The library is being upgraded. Searches use the old model until that is done." : "An upgrade is unfinished. 'cookbook status' says how to finish it.";
  if (indexing) return "The library is being indexed. New photos appear here by themselves.";
  return waiting ? `${counted(waiting, "file")} can be found only by date, place and people. Go on with: cookbook index` : "";
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([download])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (link.dataset.id) go(addressWith({ photo: link.dataset.id }), { overGrid: true, place: currentPlace() });
  else go(link.getAttribute("href"));
});
document.addEventListener("keydown", (event) => {
  if (event.target.matches("input, video") || event.altKey || event.ctrlKey || event.metaKey) return;
  const by = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (opened() && by) step(by);
  else if (!opened() && event.key === "/") $("search").q.focus();
  else return;
  event.preventDefault();
});
$("search").addEventListener("submit", (event) => {
  event.preventDefault();
  const address = addressWith({ q: $("search").q.value.trim() || null, without: null, view: null, hidden: null, photo: null });
  if (address === addressWith({})) refresh();
  else go(address);
});
$("search").q.addEventListener("input", (event) => event.target.value || !view.parameters.has("q") || $("search").requestSubmit());
$("with-hidden").addEventListener("change", (event) => go(addressWith({ hidden: event.target.checked ? 1 : null })));
$("viewer").addEventListener("cancel", (event) => (event.preventDefault(), leaveViewer()));
$("close").addEventListener("click", leaveViewer);
$("previous").addEventListener("click", () => step(-1));
$("next").addEventListener("click", () => step(1));
$("more").addEventListener("click", more);

let resting;
addEventListener("scroll", () => (clearTimeout(resting), (resting = setTimeout(keepPlace, 100))));
addEventListener("popstate", show);
history.scrollRestoration = "manual";
watch();
show();
