"""The models. ``geometry/model.py`` says what each must supply."""
