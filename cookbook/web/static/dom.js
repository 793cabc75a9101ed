// What every view needs. Text only ever becomes text nodes, so a name is never markup.

export const $ = (id) => document.getElementById(id);

export function element(tag, attributes = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else node.setAttribute(name, value);
  }
  node.append(...children.filter(Boolean));
  return node;
}

// Leaves a child that stays where it is, so it keeps its focus and the page its scroll.
export function setChildren(parent, nodes) {
  const wanted = new Set(nodes);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const node of nodes) {
    if (node === next) next = node.nextElementSibling;
    else parent.insertBefore(node, next);
  }
}

// Returns a function that makes a node once for each key.
export function nodeCache() {
  const nodes = new Map();
  return (key, make) => nodes.get(key) ?? nodes.set(key, make()).get(key);
}

// A screen reader reads a live region at each change, so the same words must not be one.
export function say(id, ...lines) {
  const said = lines.filter(Boolean);
  if ($(id).textContent === said.join("")) return;
  $(id).replaceChildren(...(id === "summary" ? said.map((line) => element("p", {}, line)) : said));
}

export async function ask(route, parameters = {}, change = null) {
  const sent = change && {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(change),
  };
  const response = await fetch(`/api/${route}?${new URLSearchParams(parameters)}`, sent ?? {}).catch(() => {
    throw new Error("The server does not answer. Run 'cookbook serve' again, and open the address that it prints.");
  });
  if (response.ok) return response.json();
  if (response.status >= 500) throw new Error("The server failed. Its terminal says why.");
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).error : await response.text());
}

export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

// A photo's date is its camera's clock, which no time zone may move.
export function dateOf(photo, withTime = false) {
  if (!photo.taken_at) return "No date";
  const until = photo.taken_until;
  const format = until
    ? { year: "numeric", month: until.slice(0, 7) === photo.taken_at.slice(0, 7) ? "long" : undefined }
    : { dateStyle: "full", timeStyle: withTime ? "short" : undefined };
  const key = JSON.stringify(format);
  formats[key] ??= new Intl.DateTimeFormat(undefined, { ...format, timeZone: "UTC" });
  return formats[key].format(new Date(`${photo.taken_at}Z`));
}
const formats = {};

export const pictureOf = (photo, size) =>
  `/photos/${photo.id}/${size}${photo.second == null ? "" : `?second=${photo.second}`}`;

// The address with some parameters set, or with null taken out.
export function addressWith(changes) {
  const parameters = new URLSearchParams(location.search);
  for (const [name, values] of Object.entries(changes)) {
    parameters.delete(name);
    for (const value of [values ?? []].flat()) parameters.append(name, value);
  }
  return parameters.size ? `/?${parameters}` : "/";
}
