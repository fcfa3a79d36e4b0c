// What a plot needs from the page and cannot get from its own output. The class names are those of
// npu_lab/viz/static_output.py. This extension imports nothing, so it needs no build.
(() => {
  const OUTPUT = ".jp-OutputArea-child";
  const DARK_THEME = `[data-jp-theme-light=false] .jp-RenderedImage img[width="900"]
    {filter: invert(0.93) hue-rotate(180deg)}`;
  const followedPanels = new WeakSet();

  const listCodeCells = (panel) => panel.content.widgets.filter((cell) => cell.outputArea);

  // Return the index, in the outputs of `cell`, of the output that contains `element`.
  function getOutputIndex(cell, element) {
    return cell.outputArea.widgets.findIndex((output) => output.node === element.closest(OUTPUT));
  }

  // A static plot is a PNG, whose metadata holds its tooltips as SVG. That is parsed and never
  // inserted into the page, so an untrusted notebook can supply only text.
  function showTooltip(panel, { target: image, offsetX, offsetY }) {
    if (!image.matches(".jp-RenderedImage img")) return;
    const cell = listCodeCells(panel).find((cell) => cell.node.contains(image));
    const metadata = cell?.model.outputs.get(getOutputIndex(cell, image))?.metadata["image/png"];
    if (!metadata?.npu_lab_tooltips) return;
    const overlay = new DOMParser().parseFromString(metadata.npu_lab_tooltips, "text/xml");
    const scale = metadata.width / image.clientWidth;
    const isInside = (rectangle, offset, start, size) => {
      const distance = offset * scale - rectangle.getAttribute(start);
      return distance >= 0 && distance <= rectangle.getAttribute(size);
    };
    const hovered = [...overlay.querySelectorAll("rect")].findLast(
      (rectangle) =>
        isInside(rectangle, offsetX, "x", "width") && isInside(rectangle, offsetY, "y", "height"),
    );
    image.title = hovered?.textContent ?? "";
  }

  // ipywidgets marks a widget as disconnected after a restart, but not after a shutdown.
  function markWidgetsDead(panel) {
    for (const cell of listCodeCells(panel)) {
      for (const widget of cell.outputArea.node.querySelectorAll(".npu-live")) {
        widget.classList.add("npu-dead");
      }
    }
  }

  // The kernel updates a widget's saved picture, two outputs above it, through a display id.
  // A page that has been reloaded no longer knows that id.
  function copyLivePictures(panel) {
    for (const cell of listCodeCells(panel)) {
      for (const image of cell.outputArea.node.querySelectorAll(".npu-frame img")) {
        const saved = cell.model.outputs.get(getOutputIndex(cell, image) - 2);
        const png = image.src.split(",")[1];
        if (saved?.data["image/png"] && saved.data["image/png"].trim() !== png) {
          saved.setData({ data: { ...saved.data, "image/png": png } });
        }
      }
    }
  }

  function followNotebook(panel) {
    if (!panel.model?.cells || followedPanels.has(panel)) return;
    followedPanels.add(panel);
    panel.node.addEventListener("mousemove", (event) => showTooltip(panel, event));
    panel.sessionContext.kernelChanged.connect((_sender, { oldValue, newValue }) => {
      if (oldValue && oldValue.id !== newValue?.id) markWidgetsDead(panel);
    });
    panel.context.saveState.connect((_sender, state) => {
      if (state === "started") copyLivePictures(panel);
    });
  }

  const plugin = {
    id: "npu-lab-plots:plugin",
    autoStart: true,
    activate({ shell, restored }) {
      document.head.appendChild(document.createElement("style")).textContent = DARK_THEME;
      const followOpenNotebooks = () => [...shell.widgets("main")].forEach(followNotebook);
      shell.currentChanged.connect(followOpenNotebooks);
      restored.then(followOpenNotebooks);
    },
  };

  // This is the form in which JupyterLab asks any prebuilt extension for its plugins.
  globalThis._JUPYTERLAB ??= {};
  globalThis._JUPYTERLAB["npu-lab-plots"] = {
    init() {},
    get: () => Promise.resolve(() => ({ __esModule: true, default: plugin })),
  };
})();
