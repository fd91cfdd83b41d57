// The warning over the timeline while tiles fail to arrive.

import { byId } from "../util/dom.js";

/** @import { Store } from "../state/store.js" */

/** @param {Store} store */
export function mountNotice(store) {
  const notice = byId("notice");
  store.watch(["fault"], ({ fault }) => {
    notice.hidden = fault === null;
    notice.textContent = fault && `${fault} Trying again…`;
  });
}
