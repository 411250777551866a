"""Tables of brain measures, such as FreeSurfer's."""
