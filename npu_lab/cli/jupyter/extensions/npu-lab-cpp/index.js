// JupyterLab edits every code cell in the language of the notebook's kernel. In a cell of C++ it
// would show `#include` as a comment and `//` as a division, and Ctrl+/ would insert a `#`.
// This extension has it edit such a cell as C++. It imports nothing, so it needs no build.
(() => {
  const CPP = "text/x-c++src";
  const FIRST_LINE_OF_CPP = /^\s*%%(ascendc\b|(write|save)file\b.*\.(cpp|cc|h|hpp|asc)\b)/;
  const known = new WeakSet(); // the notebooks and cells that are followed already

  function followCell(cell, notebook) {
    if (cell.type !== "code" || known.has(cell)) return;
    known.add(cell);
    const chooseLanguage = () => {
      const isCpp = FIRST_LINE_OF_CPP.test(cell.sharedModel.getSource());
      if (isCpp || cell.mimeType === CPP) cell.mimeType = isCpp ? CPP : notebook.codeMimetype;
    };
    cell.contentChanged.connect(chooseLanguage);
    // When a kernel starts, JupyterLab gives every cell the kernel's language again.
    cell.mimeTypeChanged.connect(() => queueMicrotask(chooseLanguage));
    chooseLanguage();
  }

  function followNotebook(panel) {
    if (!panel?.model?.cells || known.has(panel)) return;
    known.add(panel);
    const followCells = () => {
      for (const cell of panel.model.cells) followCell(cell, panel.content);
    };
    panel.model.cells.changed.connect(followCells);
    followCells();
  }

  const plugin = {
    id: "npu-lab-cpp:plugin",
    autoStart: true,
    activate({ shell, restored }) {
      const followOpenNotebooks = () => [...shell.widgets("main")].forEach(followNotebook);
      shell.currentChanged.connect(followOpenNotebooks);
      restored.then(followOpenNotebooks);
    },
  };

  // This is the form in which JupyterLab asks any prebuilt extension for its plugins.
  globalThis._JUPYTERLAB ??= {};
  globalThis._JUPYTERLAB["npu-lab-cpp"] = {
    init() {},
    get: () => Promise.resolve(() => ({ __esModule: true, default: plugin })),
  };
})();
