greeting: Saluton
