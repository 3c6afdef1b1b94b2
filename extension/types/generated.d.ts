// The exports of the two WASM modules, whose bindings the build generates.

declare function wasm_bindgen(options: { module_or_path: string }): Promise<unknown>;
declare namespace wasm_bindgen {
  function receive(port: chrome.runtime.Port, message: string): void;
}

declare module "*/solweb_worker.js" {
  export default function load(): Promise<unknown>;
  export function ask(request: string, respond: (view: unknown) => void): void;
  export function page_loaded(tab: number): void;
  export function tab_settled(tab: number): void;
  export function tab_slept(tab: number): void;
  export function tab_shown(tab: number): void;
  export function tab_replaced(added: number, removed: number): void;
  export function tab_removed(tab: number): void;
  export function group_changed(): void;
}
