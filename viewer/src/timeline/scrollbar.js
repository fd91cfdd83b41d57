// The tracks' scrollbar. A native one will not do: browsers cap the height of an element below that of a
// large trace's tracks.

import { maxScroll, pageHeight, scrollTo } from "../state/track-list.js";
import { byId, element, onDrag } from "../util/dom.js";

/** @import { State, Store } from "../state/store.js" */

const MIN_THUMB_HEIGHT = 28;

/** @param {Store} store */
export function mountScrollbar(store) {
  const rail = byId("scrollbar");
  const thumb = rail.appendChild(element("div", "thumb"));

  store.watch(["layout", "scroll", "size"], (state) => {
    const { height, travel } = thumbOf(state);
    const share = state.scroll / (maxScroll(state) || 1);
    rail.style.borderTopWidth = `${state.size.height - pageHeight(state)}px`;
    thumb.hidden = maxScroll(state) === 0;
    thumb.style.height = `${height}px`;
    thumb.style.transform = `translateY(${share * travel}px)`;
    rail.ariaValueNow = String(Math.round(100 * share));
  });

  onDrag(rail, (event) => {
    const { height, travel } = thumbOf(store.state);
    const scrollPerPixel = maxScroll(store.state) / Math.max(1, travel);
    if (event.target !== thumb) scrollTo(store, (event.offsetY - height / 2) * scrollPerPixel);
    const start = store.state.scroll;
    return (distance) => scrollTo(store, start + distance * scrollPerPixel);
  });
}

/** @param {State} state */
function thumbOf(state) {
  const page = pageHeight(state);
  const height = Math.max(MIN_THUMB_HEIGHT, (page * page) / Math.max(1, page, state.layout.height));
  return { height, travel: page - height };
}
