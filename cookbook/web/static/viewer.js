// The large view of one photo or video.

import { $, ask, dateOf, element, pictureOf, say } from "./dom.js";

let shown = null;

export function closeViewer() {
  const last = shown;
  shown = null;
  $("stage").replaceChildren(); // which stops a video
  $("viewer").close();
  if (last) document.querySelector(`a[data-id="${CSS.escape(last)}"]`)?.focus();
}

// `hit` is the grid's own entry, which has a search's reasons and a video's second.
export async function openViewer(id, hit) {
  if (shown === id) return;
  shown = id;
  if (!$("viewer").open) $("viewer").showModal();
  say("viewer-error");
  try {
    const photo = { ...hit, ...(await ask(`photos/${encodeURIComponent(id)}`)) };
    if (shown === id) draw(photo);
  } catch (error) {
    if (shown !== id) return;
    for (const part of ["stage", "facts"]) $(part).replaceChildren();
    $("like").hidden = $("download").hidden = true;
    say("viewer-name", hit?.name ?? "No photo");
    say("viewer-error", error.message);
  }
}

function draw(photo) {
  const original = `/photos/${photo.id}/original`;
  const fail = (words) => () => shown === photo.id && say("viewer-error", words);
  const picture = (size, more) => element("img", { src: pictureOf(photo, size), ...more });
  // The grid's thumbnail stands in until the large one has come.
  const small = picture("small", { alt: "" });
  const stills = () => [small, picture("large", { alt: photo.name, load: () => small.remove(), error: fail("This file cannot be shown. Download it, or run 'cookbook index'.") })];
  const unplayable = () => {
    if (shown === photo.id) $("stage").replaceChildren(...stills());
    fail("This browser cannot play the video. Download the original.")();
  };
  const video = () => element("video", {
    src: `${original}#t=${photo.second ?? 0}`, controls: "", playsinline: "", "aria-label": photo.name,
    error: unplayable, loadedmetadata: (event) => event.target.videoWidth || unplayable(),
  });
  $("stage").replaceChildren(...(photo.kind === "video" ? [video()] : stills()));

  const facts = {
    [photo.taken_at_source === "mtime" ? "Saved" : "Taken"]: photo.taken_at && dateOf(photo, true),
    Place: photo.place,
    People: photo.people.join(", "),
    Why: photo.why?.join(", "),
    Camera: photo.camera,
    Size: photo.width && `${photo.width} × ${photo.height}`,
    File: photo.path,
  };
  const known = Object.entries(facts).filter(([, value]) => value);
  $("facts").replaceChildren(...known.flatMap(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]));
  say("viewer-name", photo.name);
  Object.assign($("like"), { href: `/?like=${photo.id}`, hidden: false });
  Object.assign($("download"), { href: original, hidden: false });
}
