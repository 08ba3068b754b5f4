import { blank, morph } from "../dom.js";

/** Draws into one element, one drawing at a time, and only if what it shows has changed. */
export class Painter {
  #drawn;
  #wanted;
  #isBusy = false;

  constructor(holder, draw) {
    Object.assign(this, { holder, draw });
  }

  async show(version) {
    this.#wanted = `${version} ${document.documentElement.dataset.theme} ${innerWidth}`;
    if (this.#isBusy) return;
    this.#isBusy = true;
    try {
      while (this.#drawn !== this.#wanted) {
        this.#drawn = this.#wanted;
        await this.draw(this.holder);
      }
    } catch (failure) {
      if (failure.status === undefined) console.error(failure);
      this.#drawn = null;
      morph(this.holder, blank(failure.message));
    }
    this.#isBusy = false;
    this.holder.removeAttribute("aria-busy");
  }
}

/** Call `redraw` when the address, the theme or the window's width changes. */
export function onRestyle(redraw) {
  document.addEventListener("katib:query", redraw);
  document.addEventListener("katib:theme", redraw);
  addEventListener("resize", redraw);
}
