import { ask, element, watch } from "./view.js";

const pause = element("pause", HTMLInputElement);
const adopt = element("adopt", HTMLButtonElement);
const reconnect = element("reconnect", HTMLButtonElement);
const [current] = await chrome.tabs.query({ active: true, currentWindow: true, url: "https://chatgpt.com/*" });

pause.onchange = () => ask({ pause: pause.checked });
adopt.onclick = () => ask({ adopt: current?.id });
reconnect.onclick = () => ask("reconnect");

await watch((view) => {
  pause.checked = view.paused;
  reconnect.hidden = view.connected;
  adopt.hidden = !current || view.tabs.some((tab) => tab.id === current.id);
  element("no-tabs", HTMLElement).hidden = view.tabs.length > 0;
  element("tabs", HTMLElement).replaceChildren(...view.tabs.map(row));
});

/** @param {import("./view.js").View["tabs"][number]} tab */
function row({ id, title, activity }) {
  const show = document.createElement("button");
  show.textContent = title;
  show.title = "Show this tab";
  show.onclick = () => chrome.tabs.update(id, { active: true });
  const doing = document.createElement("span");
  doing.textContent = activity;
  const item = document.createElement("li");
  item.append(show, doing);
  return item;
}
