// The grid: the timeline by day, or a search's hits with the matches apart from the rest.

import { $, addressWith, ask, counted, dateOf, element, nodeCache, pictureOf, say, setChildren } from "./dom.js";

const FIRST_HITS = 30;
const ENOUGH_OF_THE_REST = 120; // by then, the matches that are missing rank too low to wait for

export class Photos {
  items = [];
  hasMore = true;
  #node = nodeCache();
  #answer = null;
  #k = 0;
  #next = null;

  constructor(parameters) {
    this.parameters = parameters;
    this.isSearch = Boolean(parameters.get("q")?.trim() || parameters.get("like"));
    this.title = parameters.get("q")?.trim() || (this.isSearch ? "More like this" : "Photos");
  }

  // With `anew`, what was loaded is asked for again.
  async load(count, anew = false) {
    if (this.isSearch) await this.#search(count, anew);
    if (!this.isSearch) await this.#browse(count, anew);
  }

  async #search(count, anew) {
    while (anew || (this.hasMore && this.items.length < count)) {
      // Each answer ranks all again, so doubling keeps the whole cost linear.
      const k = anew ? Math.max(this.#k, count, FIRST_HITS) : Math.max(2 * this.#k, FIRST_HITS);
      const answer = await ask("search", [...this.parameters, ["k", k]]);
      const hits = [...new Map([...(anew ? [] : this.#answer.hits), ...answer.hits].map((h) => [h.id, h])).values()];
      const [matches, rest] = [true, false].map((kind) => hits.filter((hit) => hit.matches === kind));
      const waits = answer.more && matches.length < answer.total && rest.length < ENOUGH_OF_THE_REST;
      this.items = waits ? matches : [...matches, ...rest];
      [this.#answer, this.#k, this.hasMore, anew] = [{ ...answer, hits }, k, answer.more, false];
    }
    const without = this.parameters.getAll("without");
    const isEmptied = this.#answer.parts.length && this.#answer.parts.every((part) => without.includes(part.key));
    this.isSearch = !isEmptied || this.parameters.has("like");
  }

  async #browse(count, anew) {
    let [items, after] = anew ? [[], null] : [this.items, this.#next];
    while ((anew || after) && items.length < count) {
      const page = await ask("timeline", { count: count - items.length, ...(after && { after }) });
      [items, after, anew] = [[...items, ...page.photos], page.next, false];
    }
    [this.items, this.#next, this.hasMore] = [items, after, Boolean(after)];
  }

  draw(count, go) {
    const groups = new Map();
    for (const photo of this.items.slice(0, count)) {
      const title = !this.isSearch ? dateOf(photo) : photo.matches ? "Matches" : "The nearest others";
      if (!groups.has(title)) groups.set(title, []);
      groups.get(title).push(this.#node(`${photo.id} ${photo.second} ${photo.matches}`, () => tile(photo)));
    }
    const sections = [...groups].map(([title, tiles]) => {
      const make = () => element("section", {}, element("h2", {}, title), element("ul", { class: "grid", role: "list" }));
      const section = this.#node(title, make);
      setChildren(section.lastChild, tiles);
      return section;
    });
    setChildren($("content"), sections);
    setChildren($("parts"), this.#parts(go));
    say("summary", ...this.#summary());
  }

  #parts(go) {
    const without = this.parameters.getAll("without");
    const chip = (id, kind, text, isOn, address) => this.#node(`part ${id}`, () => element(
      "button",
      { id: `part ${id}`, class: "part", type: "button", "aria-pressed": isOn, click: () => go(address) },
      `${kind}: `, element("b", {}, text), element("span", { "aria-hidden": true }, isOn ? " ×" : " +"),
    ));
    const chips = (this.#answer?.parts ?? []).map(({ key, kind, text }) => {
      const isOn = !without.includes(key);
      const others = isOn ? [...without, key] : without.filter((other) => other !== key);
      return chip(key, kind, text, isOn, addressWith({ without: others, photo: null }));
    });
    if (!this.parameters.has("like")) return chips;
    return [chip("like", "like", "a photo", true, addressWith({ like: null, photo: null })), ...chips];
  }

  #summary() {
    if (!this.isSearch) return this.items.length ? [] : ["No photo is here. Plug their drive in, or add some with: cookbook index FOLDER"];
    const { total, notes } = this.#answer;
    if (this.parameters.has("like") && !this.#answer.parts.length) return ["The most alike come first.", ...notes];
    const matching = total ? `${counted(total, "photo")} ${total === 1 ? "matches" : "match"}.` : "";
    const isCut = !this.hasMore && this.items.length >= 20000 ? "These are the first 20,000. Narrow the search for others." : "";
    return [matching, ...notes, isCut, total ? "" : "Remove a part, or try other words."];
  }
}

function tile(photo) {
  const kind = photo.kind === "video" ? "Video" : "Photo";
  const alt = [`${kind} ${photo.name}`, photo.taken_at && dateOf(photo), photo.place].filter(Boolean).join(", ");
  const picture = element("img", { loading: "lazy", alt, src: pictureOf(photo, "small") });
  const at = photo.second == null ? "" : ` ${Math.floor(photo.second / 60)}:${`${Math.floor(photo.second % 60)}`.padStart(2, "0")}`;
  const badge = photo.kind === "video" && element("span", { class: "badge", "aria-hidden": true }, `▶${at}`);
  const link = { class: "frame", "data-id": photo.id, href: addressWith({ photo: photo.id }), title: photo.why?.join(", ") ?? photo.name };
  return element("li", { class: photo.matches === false ? "miss" : "match" }, element("a", link, picture, badge));
}
