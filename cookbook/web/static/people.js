// The people, as faces to name, merge and hide.

import { $, ask, counted, element, nodeCache, say, setChildren } from "./dom.js";

export class People {
  title = "People";
  items = [];
  hasMore = true;
  #node = nodeCache();
  #list = element("ul", { class: "people", role: "list" });

  constructor(parameters, refresh) {
    this.parameters = parameters;
    this.refresh = refresh;
  }

  async load(count) {
    const answer = await ask("people", { count, ...(this.parameters.has("hidden") && { hidden: 1 }) });
    [this.items, this.hasMore] = [answer.people, answer.more];
  }

  draw() {
    // A card is made once, so that a name being typed survives the arrival of new faces.
    const cards = this.items.map((person) => {
      const card = this.#node(`${person.id} ${person.name} ${person.hidden}`, () => this.#card(person));
      const faces = person.faces.map((id) => this.#node(id, () => element("img", { loading: "lazy", alt: "", src: `/faces/${id}` })));
      setChildren(card.firstChild, faces);
      card.querySelector("label span").textContent = ` ${counted(person.count, "face")}`;
      return card;
    });
    setChildren(this.#list, cards);
    setChildren($("content"), [this.#list]);
    setChildren($("parts"), []);
    this.#noteSelection();
    $("with-hidden").checked = this.parameters.has("hidden");
    $("merge").onclick = () => this.#merge();
    say("summary", this.said ?? (cards.length ? "Give a person a name, and it works in a search." : "No face has been found. Add photos with: cookbook index FOLDER"));
  }

  #card({ id, name, hidden }) {
    const who = name ?? `person ${id}`;
    const input = element("input", { id: `name ${id}`, type: "text", maxlength: 200, autocomplete: "off", placeholder: "Add a name", "aria-label": `Name of ${who}`, value: name ?? "" });
    const submit = (event) => {
      event.preventDefault();
      const given = input.value.trim();
      this.#change({ action: "name", id, name: given }, given ? `Named ${given}.` : "Took the name away.");
    };
    const hide = () => this.#change({ action: "hide", ids: [id], hidden: !hidden }, hidden ? `Showing ${who} again.` : `Hid ${who}.`);
    const verb = hidden ? "Show" : "Hide";
    return element(
      "li", { "data-id": id },
      element("div", { class: "faces", role: "img", "aria-label": `Faces of ${who}` }),
      element("form", { class: "row", submit }, input, element("button", { id: `save ${id}`, "aria-label": `Save the name of ${who}` }, "Save")),
      element(
        "div", { class: "row" },
        element("label", {}, element("input", { type: "checkbox", value: id, "aria-label": `Select ${who}`, change: () => this.#noteSelection() }), element("span")),
        name && !hidden && element("a", { class: "button", href: `/?${new URLSearchParams({ q: `with ${name}` })}`, "aria-label": `Photos of ${who}` }, "Photos"),
        element("button", { id: `hide ${id}`, type: "button", click: hide, "aria-label": `${verb} ${who}` }, verb),
      ),
    );
  }

  get #selected() {
    return [...this.#list.querySelectorAll("input:checked")];
  }

  #noteSelection() {
    $("merge").disabled = this.#selected.length < 2;
  }

  #merge() {
    const ids = this.#selected.map((box) => Number(box.value));
    const names = new Set(this.items.filter((person) => person.name && ids.includes(person.id)).map((person) => person.name));
    if (names.size > 1 && !confirm(`Are ${[...names].join(" and ")} one person?`)) return;
    for (const box of this.#selected) box.checked = false;
    this.#change({ action: "merge", ids }, `Merged ${ids.length} groups.`);
  }

  async #change(change, said) {
    try {
      await ask("people", {}, change);
      this.said = said;
      await this.refresh();
    } catch (error) {
      say("error", error.message);
      $("error").scrollIntoView();
    }
  }
}
