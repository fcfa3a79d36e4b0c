# conda env create -f environment.yml
# conda activate npu-lab
# npu-lab start
name: npu-lab
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11,<3.13 # pyasc has no wheel for a later one
  - babel>=2.14
  - charset-normalizer>=3.3
  - click>=8.2
  - filelock>=3.13
  - hypothesis>=6.100
  - ipykernel>=6.29
  - ipython>=8.20
  - ipywidgets>=8.1.2
  - jinja2>=3.1.3
  - jupyter_client>=8.6
  - jupyterlab>=4.2
  - matplotlib-base>=3.9
  - ml_dtypes>=0.5,!=0.7.0
  - nbclient>=0.10
  - nbformat>=5.10
  - nbval>=0.11
  - numpy>=1.26
  - pathvalidate>=3.2
  - pillow>=10.3
  - platformdirs>=4
  - psutil>=5.9.8
  - pygments>=2.14,<3
  - pytest>=8.2
  - pytest-xdist>=3.6
  - wcwidth>=0.2.13
  - xlsxwriter>=3.1
  - pip
  - pip:
      - -e .[cpp]
