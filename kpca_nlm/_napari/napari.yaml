name: srcl
display_name: kpca-nlm
categories: [Image Processing, IO]
contributions:
  commands:
    - id: srcl.read_scan
      title: Open an ultrasound scan
      python_name: kpca_nlm._napari.reader:get_reader
    - id: srcl.despeckle
      title: Despeckle
      python_name: kpca_nlm._napari.widget:DespeckleWidget
    - id: srcl.phantom
      title: Generate a cyst phantom
      python_name: kpca_nlm._napari.samples:phantom
    - id: srcl.loop
      title: Generate a loop of a pulsing vessel
      python_name: kpca_nlm._napari.samples:loop
    - id: srcl.volume
      title: Generate a volume with a cyst
      python_name: kpca_nlm._napari.samples:volume
  readers:
    - command: srcl.read_scan
      accepts_directories: true
      filename_patterns:
        [
          "*.png", "*.jpg", "*.jpeg", "*.jfif", "*.bmp", "*.gif", "*.tif", "*.tiff", "*.dcm", "*.dicom",
          "*.nii", "*.nii.gz", "*.mha", "*.mhd", "*.nrrd", "*.nhdr",
          "*.mp4", "*.mov", "*.mkv", "*.avi", "*.webm",
          "*.npy", "*.npz", "*.mat", "*.h5", "*.hdf5",
          # DICOM files are often named by a number, a UID or a code with no extension.
          "*[0-9]", "*[!.][!.][!.][!.][!.][!.]",
        ]
  widgets:
    - command: srcl.despeckle
      display_name: Despeckle
  sample_data:
    - key: phantom
      display_name: Cyst phantom
      command: srcl.phantom
    - key: loop
      display_name: Pulsing vessel (loop)
      command: srcl.loop
    - key: volume
      display_name: Cyst (volume)
      command: srcl.volume
  menus:
    napari/layers/filter:
      - command: srcl.despeckle
